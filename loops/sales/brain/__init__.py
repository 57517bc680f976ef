"""The one store of knowledge. Writes are validated; reads merge in what people said."""
