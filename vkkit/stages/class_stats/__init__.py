"""Statistics of a table's rows, class by class."""
