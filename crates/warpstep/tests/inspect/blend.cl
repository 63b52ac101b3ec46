constant int weights[] = {1, 2, 3};

__attribute__((reqd_work_group_size(8, 2, 1)))
kernel void blend(global float4* pixels, local float* scratch, int count) {
    size_t i = get_global_id(0);
    for (int k = 0; k < count; k++) scratch[k] += weights[k % 3];
    pixels[i] *= scratch[i];
}
