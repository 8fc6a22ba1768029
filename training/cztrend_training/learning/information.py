"""Mutual information between a feature and the trend (the paper's Eq. 11 to 14)."""

import numpy as np

BINS = 12


def discretise(features: np.ndarray) -> np.ndarray:
    """Each column's values as bins of equal frequency."""
    edges = np.quantile(features, np.arange(1, BINS) / BINS, axis=0)
    return (features[None] > edges[:, None]).sum(axis=0)


def _entropy(counts: np.ndarray) -> np.ndarray:
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    return -(shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=-1)


def mutual_information(bins: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """In bits, for each column: the classes' entropy less their entropy given the column.

    The paper's Eq. 12 has a stray minus sign, which would add the two.
    """
    kinds = classes.max() + 1
    counts = np.stack([np.bincount(column * kinds + classes, minlength=BINS * kinds) for column in bins.T])
    counts = counts.reshape(-1, BINS, kinds)
    conditional = (counts.sum(axis=2) / len(classes) * _entropy(counts)).sum(axis=1)
    return np.maximum(_entropy(np.bincount(classes)) - conditional, 0)


def fusion_weights(features: np.ndarray, trends: np.ndarray) -> np.ndarray:
    """Eq. 14, summed over both horizons: weights that add up to 1."""
    bins = discretise(features)
    gains = np.full(features.shape[1], 1e-12)
    for labels in trends.T:
        if labels.any():
            gains += mutual_information(bins[labels > 0], labels[labels > 0])
    return gains / gains.sum()
