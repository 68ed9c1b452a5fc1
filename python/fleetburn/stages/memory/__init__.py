"""The stage `memory` writes patterns over the GPU's memory and reads them back."""
