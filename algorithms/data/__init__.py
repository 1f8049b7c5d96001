"""From `Rows` to a model's columns and classes, by one encoder.

What a column is     `kinds` judges a tally of its cells, and gives a `feature`. `options` has what the spec says.
What a model knows   `schema`: its features, its columns' names (`vocabulary`), and their moments and `sums`.
Rows to columns      `encoding`, with `positions` for arrays, `dates`, and `entries` for everything that is sparse.
How a schema grows   `growth` adds the features and names that it is shown.
When it grows        For `predict`, never. For `fit`, once `survey` has seen all the rows. For `learn`, as `stream`
                     meets each row, while `draft` holds the first rows in case a kind changes.
What to warn of      `hints` and `suspects`.
"""
