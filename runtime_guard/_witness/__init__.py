"""`check_transforms`: a numerical witness of what each transform does to a function."""
