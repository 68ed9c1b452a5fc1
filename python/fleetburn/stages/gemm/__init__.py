"""The stage `gemm` multiplies matrices through cuBLASLt and checks every product."""
