"""From images to stored activations: the plan, the pipeline and pooling."""
