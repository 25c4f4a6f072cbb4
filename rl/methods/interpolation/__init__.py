"""WiSE-FT: a mix of a base's weights and a trained model's."""
