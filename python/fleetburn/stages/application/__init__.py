"""The stage type `application` runs real applications and checks their results."""
