"""One renderer for each output format. A renderer of views accepts the view of any command."""
