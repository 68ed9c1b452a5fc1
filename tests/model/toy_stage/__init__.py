"""A stage type that lives outside the package. It stores bytes on the GPU and reads them back."""
