"""From `Rows` to a model's columns and classes.

What a column is     `kinds` judges a tally of its cells, and gives a `feature`. `options` has what the spec says.
What a model knows   `schema`: its features, its columns' names (`vocabulary`), and their moments and `sums`.
Rows to columns      `encoding`, with `positions` for arrays, `dates`, and `entries` for everything that is sparse.
How a schema grows   `survey` sees all the rows first, for `fit`. `growth` adds to it row by row, for `learn`, while
                     `draft` holds the first rows in case a kind changes.
What to warn of      `hints` and `suspects`.
"""
