"""The rules that compare a GPU's rates with its peers' and with reference figures."""
