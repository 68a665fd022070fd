import numpy as np


def recentre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    distances = ((points[:, None, :] - centres) ** 2).sum(axis=-1)
    nearest = distances.argmin(axis=1)
    totals = np.zeros_like(centres)
    np.add.at(totals, nearest, points)
    counts = np.bincount(nearest, minlength=len(centres))
    return totals / np.maximum(counts, 1)[:, None]
