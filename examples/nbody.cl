// Gravity between all pairs. A position's fourth component is the body's mass.
#define SOFTENING 0.01f

float inverse_distance(float4 d) {
    return rsqrt(d.x * d.x + d.y * d.y + d.z * d.z + SOFTENING);
}

kernel void force(global const float4* positions, global float4* accelerations, int count) {
    const float4 own = positions[get_global_id(0)];
    float4 sum = 0;
    for (int other = 0; other < count; ++other) {
        const float4 d = positions[other] - own;
        const float r = inverse_distance(d);
        sum += d * (positions[other].w * r * r * r);
    }
    accelerations[get_global_id(0)] = (float4)(sum.xyz, 0);
}

kernel void integrate(global float4* positions, global float4* velocities, global const float4* accelerations,
                      float dt) {
    const size_t i = get_global_id(0);
    velocities[i] += accelerations[i] * dt;
    positions[i] += velocities[i] * dt;
}

// Each body's kinetic energy, and its half of each pair's potential energy.
kernel void energy(global const float4* positions, global const float4* velocities, global float* energies,
                   int count) {
    const int i = get_global_id(0);
    float potential = 0;
    for (int other = 0; other < count; ++other) {
        if (other != i) potential -= positions[other].w * inverse_distance(positions[other] - positions[i]);
    }
    energies[i] = 0.5f * positions[i].w * (dot(velocities[i], velocities[i]) + potential);
}
