#include "gpu/layout/tensor_cores.h"

namespace tilec::gpu {
namespace {

using enum ir::Scalar;
using enum TensorCore::Unit;
using enum TensorCore::Operands;
using Fragment = TensorCore::Fragment;

// By the bits of an element.
constexpr Fragment kA8 = {"k0 k1 m3 k4", "k2 k3 m0 m1 m2"}, kB8 = {"k0 k1 k4", "k2 k3 n0 n1 n2"};
constexpr Fragment kA16 = {"k0 m3 k3", "k1 k2 m0 m1 m2"}, kB16 = {"k0 k3", "k1 k2 n0 n1 n2"};
constexpr Fragment kA32 = {"m3 k2", "k0 k1 m0 m1 m2"}, kB32 = {"k2", "k0 k1 n0 n1 n2"};
constexpr Fragment kA64 = {"", "k0 k1 m0 m1 m2"}, kB64 = {"", "k0 k1 n0 n1 n2"};
constexpr Fragment kSum = {"n0 m3", "n1 n2 m0 m1 m2"}, kSum64 = {"n0", "n1 n2 m0 m1 m2"};

constexpr TensorCore kTensorCores[] = {
    {Tcgen05, F16, &Target::has_tensor_memory, 128, 256, 16, "f32", BInShared, true},
    {Tcgen05, BF16, &Target::has_tensor_memory, 128, 256, 16, "f32", BInShared, true},
    {Tcgen05, F32, &Target::has_tensor_memory, 128, 256, 8, "f32", BInShared, false},
    {Tcgen05, F8E4M3, &Target::has_tensor_memory, 128, 256, 32, "f32", BInShared, false},
    {Tcgen05, F8E5M2, &Target::has_tensor_memory, 128, 256, 32, "f32", BInShared, false},
    {Tcgen05, I8, &Target::has_tensor_memory_int8, 128, 256, 32, "s32", BInShared, false},
    {Tcgen05, F8E4M3, &Target::has_tensor_memory, 128, 256, 32, "f32", BInShared, false, {}, {}, {}, true},
    {Tcgen05, F8E5M2, &Target::has_tensor_memory, 128, 256, 32, "f32", BInShared, false, {}, {}, {}, true},
    {Tcgen05, I8, &Target::has_tensor_memory, 128, 256, 32, "f32", BInShared, false, {}, {}, {}, true},
    {Mma, F8E4M3, &Target::has_scaled_mma, 16, 8, 32, "f32", Registers, false, kA8, kB8, kSum, true},
    {Mma, F8E5M2, &Target::has_scaled_mma, 16, 8, 32, "f32", Registers, false, kA8, kB8, kSum, true},
    {Mma, I8, &Target::has_scaled_mma, 16, 8, 32, "f32", Registers, false, kA8, kB8, kSum, true},
    {Wgmma, F16, &Target::has_wgmma, 64, 256, 16, "f32", BInShared, true, kA16, kB16, kSum},
    {Wgmma, BF16, &Target::has_wgmma, 64, 256, 16, "f32", BInShared, true, kA16, kB16, kSum},
    {Wgmma, F32, &Target::has_wgmma, 64, 256, 8, "f32", BInShared, false, kA32, kB32, kSum},
    {Wgmma, F8E4M3, &Target::has_wgmma, 64, 256, 32, "f32", BInShared, false, kA8, kB8, kSum},
    {Wgmma, F8E5M2, &Target::has_wgmma, 64, 256, 32, "f32", BInShared, false, kA8, kB8, kSum},
    {Wgmma, I8, &Target::has_wgmma, 64, 256, 32, "s32", BInShared, false, kA8, kB8, kSum},
    {Mma, F16, nullptr, 16, 8, 16, "f32", Registers, false, kA16, kB16, kSum},
    {Mma, BF16, nullptr, 16, 8, 16, "f32", Registers, false, kA16, kB16, kSum},
    {Mma, F32, nullptr, 16, 8, 8, "f32", Registers, false, kA32, kB32, kSum},
    {Mma, F8E4M3, &Target::has_fp8, 16, 8, 32, "f32", Registers, false, kA8, kB8, kSum},
    {Mma, F8E5M2, &Target::has_fp8, 16, 8, 32, "f32", Registers, false, kA8, kB8, kSum},
    {Mma, I8, nullptr, 16, 8, 32, "s32", Registers, false, kA8, kB8, kSum},
    {Mma, F64, nullptr, 8, 8, 4, "f64", Registers, false, kA64, kB64, kSum64},
};

}  // namespace

std::span<const TensorCore> tensor_cores() { return kTensorCores; }

}  // namespace tilec::gpu
