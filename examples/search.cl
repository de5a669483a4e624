#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

// Stirs a number as the last steps of SplitMix64 do. No two numbers get the same hash.
ulong hash(ulong n) {
    n = (n ^ n >> 30) * 0xBF58476D1CE4E5B9UL;
    n = (n ^ n >> 27) * 0x94D049BB133111EBUL;
    return n ^ n >> 31;
}

// A proof of work: a number that, hashed so many times over, agrees with the challenge in its first bits.
kernel void search(global ulong* lowest, ulong challenge, uint bits, uint rounds) {
    const ulong n = get_global_id(0);
    ulong digest = n;
    for (uint round = 0; round < rounds; ++round) digest = hash(digest);
    if ((digest ^ challenge) >> (64 - bits) == 0) atom_min(lowest, n);
}
