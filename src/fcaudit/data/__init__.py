"""The canonical table types that every input is converted to, regardless of its layout."""
