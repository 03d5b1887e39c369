"""Arrays in, arrays out: Numba's set-up, SIMD lanes, VQ, k-means, sampling, distances and top-L."""
