"""What every page is built from: middleware, navigation, forms, lists, charts and template filters."""
