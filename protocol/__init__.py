"""Messages, their codec, and the links that carry them."""
