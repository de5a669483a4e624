// Evolves polynomials towards a curve. Without fused operations every vendor rounds alike.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

#define GENES 8
#define TOURNAMENT 4

typedef struct {
    double genes[GENES];
} Genome;

typedef struct {
    double x, y;
} Sample;

// SplitMix64. Each individual of each generation seeds its own stream, so no split can change a draw.
ulong draw(ulong* stream) {
    ulong z = *stream += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

uint choose_parent(global const double* errors, ulong* stream) {
    uint best = draw(stream) % get_global_size(0);
    for (int round = 1; round < TOURNAMENT; ++round) {
        const uint rival = draw(stream) % get_global_size(0);
        if (errors[rival] < errors[best]) best = rival;
    }
    return best;
}

kernel void breed(global const Genome* parents, global const double* errors, global Genome* children,
                  uint generation, double mutation) {
    ulong stream = upsample(generation, (uint)get_global_id(0));
    global const Genome* mother = parents + choose_parent(errors, &stream);
    global const Genome* father = parents + choose_parent(errors, &stream);

    for (int gene = 0; gene < GENES; ++gene) {
        const ulong bits = draw(&stream);
        const double change = ((bits >> 11) * 0x1p-52 - 1) * mutation;
        children[get_global_id(0)].genes[gene] = (bits & 1 ? mother : father)->genes[gene] + change;
    }
}

kernel void judge(global const Genome* genomes, global double* errors, constant Sample* samples, int count) {
    const Genome genome = genomes[get_global_id(0)];
    double error = 0;
    for (int sample = 0; sample < count; ++sample) {
        double y = 0;
        for (int gene = 0; gene < GENES; ++gene) y = y * samples[sample].x + genome.genes[gene];
        error += (y - samples[sample].y) * (y - samples[sample].y);
    }
    errors[get_global_id(0)] = error;
}
