"""One file per stage, each with a `train(training)`. A recipe lists those that it runs."""
