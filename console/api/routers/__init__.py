"""One module for each group of operations. `console.api_urls` imports them."""
