// The heart of a video encoder, for one plane of a picture. A work-item has a block of 8x8 pixels. All of it is in
// integers, so that every device gives the same bytes.

// The cosine waves of the DCT, times 4096. The first index is the frequency.
constant int waves[8][8] = {
    { 1448,  1448,  1448,  1448,  1448,  1448,  1448,  1448},
    { 2009,  1703,  1138,   400,  -400, -1138, -1703, -2009},
    { 1892,   784,  -784, -1892, -1892,  -784,   784,  1892},
    { 1703,  -400, -2009, -1138,  1138,  2009,   400, -1703},
    { 1448, -1448, -1448,  1448,  1448, -1448, -1448,  1448},
    { 1138, -2009,   400,  1703, -1703,  -400,  2009, -1138},
    {  784, -1892,  1892,  -784,  -784,  1892, -1892,   784},
    {  400, -1138,  1703, -2009,  2009, -1703,  1138,  -400}};

#define UNROLLED(i) _Pragma("unroll") for (int i = 0; i < 8; ++i)
// Unrolling all loops would take a CPU's compiler many seconds.
#define EIGHT(i) _Pragma("unroll 1") for (int i = 0; i < 8; ++i)

int weight(int from, int to, bool inverse) {
    return inverse ? waves[from][to] : waves[to][from];
}

// Along the rows and then along the columns. The result is scaled by 2^(15 - shift).
__attribute__((always_inline)) void transform(int8 block[8], bool inverse, int shift) {
    int8 across[8];
    EIGHT(y) {
        int row[8];
        vstore8(block[y], 0, row);
        int8 sum = 1 << 8;
        UNROLLED(from) {
            int weights[8];
            UNROLLED(to) weights[to] = weight(from, to, inverse);
            sum += row[from] * vload8(0, weights);
        }
        across[y] = sum >> 9;
    }
    EIGHT(to) {
        int8 sum = 1 << (shift - 1);
        UNROLLED(from) sum += across[from] * weight(from, to, inverse);
        block[to] = sum >> shift;
    }
}

// Beyond the picture's edge, the nearest pixel repeats.
int8 load_row(global const uchar* pixels, int left, int y, int width, int height) {
    global const uchar* row = pixels + min(y, height - 1) * width;
    if (left + 8 <= width) return convert_int8(vload8(0, row + left));
    int values[8];
    EIGHT(x) values[x] = row[min(left + x, width - 1)];
    return vload8(0, values);
}

int total(int8 values) {
    const int4 halves = values.lo + values.hi;
    return halves.x + halves.y + halves.z + halves.w;
}

// `reciprocals` has 2^17 over the step of each frequency.
kernel void quantise(global const uchar* pixels, global short8* levels, constant int8* reciprocals, int width, int height) {
    const int column = get_global_id(0);
    const int top = get_global_id(1) * 8;
    int8 block[8];
    EIGHT(y) block[y] = load_row(pixels, column * 8, top + y, width, height) - 128;
    transform(block, false, 12);
    EIGHT(y) {
        const int8 level = (convert_int8(abs(block[y])) * reciprocals[y] + (1 << 19)) >> 20;
        levels[(top + y) * get_global_size(0) + column] = convert_short8(block[y] < 0 ? -level : level);
    }
}

// What a decoder would show. A block's score is its squared error, and how many of its levels are not zero.
kernel void reconstruct(global const short8* levels, global const uchar* pixels, global uchar* shown,
                        global uint2* scores, constant int8* steps, int width, int height) {
    const int column = get_global_id(0);
    const int left = column * 8;
    const int top = get_global_id(1) * 8;
    int8 block[8];
    int8 kept = 0;
    EIGHT(y) {
        block[y] = convert_int8(levels[(top + y) * get_global_size(0) + column]) * steps[y];
        kept -= block[y] != 0;
    }
    transform(block, true, 15);

    const int8 inside = left + (int8)(0, 1, 2, 3, 4, 5, 6, 7) < width;
    int8 squares = 0;
    EIGHT(y) {
        if (top + y >= height) continue;
        const int8 row = clamp(block[y] + 128, 0, 255);
        const int8 error = (row - load_row(pixels, left, top + y, width, height)) & inside;
        squares += error * error;
        if (left + 8 <= width) {
            vstore8(convert_uchar8(row), 0, shown + (top + y) * width + left);
        } else {
            int values[8];
            vstore8(row, 0, values);
            EIGHT(x) if (left + x < width) shown[(top + y) * width + left + x] = values[x];
        }
    }
    scores[get_global_id(1) * get_global_size(0) + column] = (uint2)(total(squares), total(kept));
}

// Adds up each column of scores, which leaves the host little to fetch.
kernel void tally(global const uint2* scores, global ulong2* sums, int rows) {
    ulong2 sum = 0;
    for (int row = 0; row < rows; ++row) sum += convert_ulong2(scores[row * get_global_size(0) + get_global_id(0)]);
    sums[get_global_id(0)] = sum;
}
