"""One module for each group of commands. `console.commands` imports them."""
