// CUB's side of the benchmark. cub.py loads this as a shared library.
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <cub/cub.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/zip_iterator.h>

namespace {

using Entry = thrust::tuple<uint32_t, uint32_t>;
constexpr uint32_t CULLED = ~0u;

struct Project {
    const float *points, *matrix;
    int key_bits;
    __host__ __device__ Entry operator()(uint32_t i) const {
        const float *p = points + 3 * size_t(i), *m = matrix;
        float z = m[8] * p[0] + m[9] * p[1] + m[10] * p[2] + m[11];
        float w = m[12] * p[0] + m[13] * p[1] + m[14] * p[2] + m[15];
        float depth = z / w;
        if (!(w > 0 && z >= 0 && z <= w)) return {uint32_t(CULLED), i};
        uint32_t key = key_bits == 32 ? cuda::std::bit_cast<uint32_t>(depth) : uint32_t(((1u << key_bits) - 1) * depth);
        return {key, i};
    }
};

struct Visible {
    __device__ bool operator()(const Entry &entry) const { return thrust::get<0>(entry) != CULLED; }
};

std::vector<void *> buffers;
std::function<void(void *, size_t &)> call;
void *scratch;
size_t scratch_bytes;

template <class T> T *at(int index) { return static_cast<T *>(buffers[index]); }

template <class Key> void choose_sort(int n) {
    call = [=](void *t, size_t &b) { cub::DeviceRadixSort::SortKeys(t, b, at<Key>(0), at<Key>(1), n); };
}

}  // namespace

extern "C" {

int version() { return CUB_VERSION; }

// Adds a device buffer, with the host's contents if there are any.
int add_buffer(const void *host, size_t bytes) {
    buffers.push_back(nullptr);
    cudaMalloc(&buffers.back(), bytes);
    if (host) cudaMemcpy(buffers.back(), host, bytes, cudaMemcpyHostToDevice);
    return cudaGetLastError();
}

int read_buffer(int index, void *host, size_t bytes) {
    return cudaMemcpy(host, buffers[index], bytes, cudaMemcpyDeviceToHost);
}

// Chooses the work on the buffers so far: inputs first, then outputs.
int choose(const char *work, int n, int a, int64_t b) {
    using u32 = uint32_t;
    std::string name = work;
    if (name == "scan") {
        call = [=](void *t, size_t &s) { cub::DeviceScan::InclusiveSum(t, s, at<u32>(0), at<u32>(1), n); };
    } else if (name == "histogram") {  // a bins from 0 to b
        call = [=](void *t, size_t &s) {
            // With 32-bit levels, where they will do, CUB is much quicker.
            if (b >> 32) cub::DeviceHistogram::HistogramEven(t, s, at<u32>(0), at<u32>(1), a + 1, int64_t(0), b, n);
            else cub::DeviceHistogram::HistogramEven(t, s, at<u32>(0), at<u32>(1), a + 1, u32(0), u32(b), n);
        };
    } else if (name == "compact") {
        call = [=](void *t, size_t &s) {
            cub::DeviceSelect::Flagged(t, s, at<u32>(0), at<uint8_t>(1), at<u32>(2), at<int>(3), n);
        };
    } else if (name == "sort uint32") {
        choose_sort<u32>(n);
    } else if (name == "sort uint64") {
        choose_sort<uint64_t>(n);
    } else if (name == "sort float32") {
        choose_sort<float>(n);
    } else if (name == "sort_pairs") {
        call = [=](void *t, size_t &s) {
            cub::DeviceRadixSort::SortPairs(t, s, at<u32>(0), at<u32>(2), at<u32>(1), at<u32>(3), n);
        };
    } else if (name == "depth_sort") {  // keys of a bits. CUB is told that b points are kept, to spare it a read-back
        call = [=](void *t, size_t &s) {
            auto entries = thrust::make_transform_iterator(thrust::counting_iterator<u32>(0),
                                                           Project{at<float>(0), at<float>(1), a});
            auto kept = thrust::make_zip_iterator(at<u32>(5), at<u32>(6));
            size_t selecting = s;
            cub::DeviceSelect::If(t, selecting, entries, kept, at<int>(4), n, Visible{});
            cub::DeviceRadixSort::SortPairs(t, s, at<u32>(5), at<u32>(3), at<u32>(6), at<u32>(2), int(b), 0,
                                            a == 32 ? 30 : a);
            s = std::max(s, selecting);
        };
    } else if (name == "sort_segments") {  // keys, values and the offsets of a segments
        call = [=](void *t, size_t &s) {
            cub::DeviceSegmentedSort::StableSortPairs(t, s, at<u32>(0), at<u32>(3), at<u32>(1), at<u32>(4), n, a,
                                                      at<int>(2), at<int>(2) + 1);
        };
    } else if (name == "sum_segments") {  // values and the offsets of a segments
        call = [=](void *t, size_t &s) {
            cub::DeviceSegmentedReduce::Sum(t, s, at<u32>(0), at<u32>(2), a, at<int>(1), at<int>(1) + 1);
        };
    } else if (name == "scan_by_key") {  // keys and values
        call = [=](void *t, size_t &s) {
            cub::DeviceScan::InclusiveSumByKey(t, s, at<u32>(0), at<u32>(1), at<u32>(2), n);
        };
    } else if (name == "run_lengths") {  // out: values, counts and their number
        call = [=](void *t, size_t &s) {
            cub::DeviceRunLengthEncode::Encode(t, s, at<u32>(0), at<u32>(1), at<u32>(2), at<int>(3), n);
        };
    } else {
        return cudaErrorInvalidValue;
    }
    call(nullptr, scratch_bytes);
    cudaMalloc(&scratch, scratch_bytes);
    return cudaGetLastError();
}

int run(int repeats, float *milliseconds) {
    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    cudaEventRecord(start);
    for (int i = 0; i < repeats; i++) call(scratch, scratch_bytes);
    cudaEventRecord(end);
    cudaEventSynchronize(end);
    cudaEventElapsedTime(milliseconds, start, end);
    cudaEventDestroy(start);
    cudaEventDestroy(end);
    return cudaGetLastError();
}

int release() {
    for (void *buffer : buffers) cudaFree(buffer);
    buffers.clear();
    cudaFree(scratch);
    scratch = nullptr;
    return cudaGetLastError();
}
}
