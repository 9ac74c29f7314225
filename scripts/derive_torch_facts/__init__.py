"""Derives the tables of `tlint.torch_facts` from the installed torch. See docs/torch-facts.md."""
