/// Where a kernel's pointers come from.
#pragma once

#include <llvm/IR/Instructions.h>

#include <map>
#include <optional>

namespace chorus::analyzer {

// SPIR's numbers for OpenCL's address spaces.
inline constexpr unsigned private_space = 0;
inline constexpr unsigned constant_space = 2;
inline constexpr unsigned local_space = 3;
inline constexpr unsigned generic_space = 4;

/// What a pointer may point into.
struct Roots {
    std::map<unsigned, const llvm::Argument*> parameters;  ///< Buffers and images, by number.
    bool others = false;                                   ///< Memory that is no buffer.
    bool untraced = false;  ///< Anything: it may have been loaded, or made from a number.

    /// Null unless it is sure to point into one buffer.
    const llvm::Argument* only() const {
        return parameters.size() == 1 && !others && !untraced ? parameters.begin()->second : nullptr;
    }
};

Roots roots_of(const llvm::Value* pointer);

/// The buffer that both are sure to point into, or null.
const llvm::Argument* common_root(const llvm::Value* first, const llvm::Value* second);

struct PointerPair {
    const llvm::Value* first;
    const llvm::Value* second;
    const llvm::Argument* root;
};

/// If the value is the distance between two pointers into one buffer.
std::optional<PointerPair> pointer_difference(const llvm::Value& value);

struct ArgumentField {
    unsigned parameter;
    std::int64_t offset;
};

/// If the load is from a fixed place in a struct that was passed by value, and that the kernel never changes.
std::optional<ArgumentField> argument_field(const llvm::LoadInst& load);

}  // namespace chorus::analyzer
