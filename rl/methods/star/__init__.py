"""STaR: rejection sampling of a model's own solutions, to fine-tune on."""
