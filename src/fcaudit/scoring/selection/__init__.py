"""Selection of the rows and models that can be scored."""
