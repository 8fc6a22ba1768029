"""The model: three levels of features, fused by mutual information, into a deep belief network."""
