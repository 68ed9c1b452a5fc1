"""The stage `links` times and checks copies over PCIe and NVLink."""
