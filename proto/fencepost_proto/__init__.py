"""The `.proto` files and the stubs that `make proto` generates from them."""
