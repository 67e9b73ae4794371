"""A running job's files as metrics, for `pyroctx serve`. docs/serve.md describes them."""
