#pragma once

#include <llvm/IR/InstrTypes.h>

namespace chorus::analyzer {

/// A call of one of OpenCL's functions, as its mangled name tells it.
struct Builtin {
    explicit Builtin(const llvm::CallBase& call) {
        const llvm::Function* const callee = call.getCalledFunction();
        llvm::StringRef rest = callee == nullptr ? "" : callee->getName();
        std::size_t length = 0;
        if (!rest.consume_front("_Z") || rest.consumeInteger(10, length)) length = rest.size();
        name = rest.take_front(length).str();
        parameters = rest.drop_front(name.size());
    }

    /// Whether the first parameter is of a signed integer type, or a vector of one.
    bool first_is_signed() const {
        const llvm::StringRef type = parameters.starts_with("Dv") ? parameters.split('_').second : parameters;
        return type.find_first_of("acsil") == 0;
    }

    /// The same for the value that an atomic function combines with, which is its last integer.
    bool operand_is_signed() const {
        const llvm::StringRef plain = parameters.split("12memory_order").first;
        return !plain.empty() && (plain.back() == 'i' || plain.back() == 'l');
    }

    /// The size and number of the scalars that the first parameter points to. The size is 0 if it is none of
    /// those.
    std::pair<std::size_t, std::size_t> first_pointee() const {
        llvm::StringRef type = parameters;
        std::size_t lanes = 1;
        if (!type.consume_front("PU3AS")) return {0, 0};
        type = type.drop_front().ltrim("VK");
        if (type.consume_front("Dv") && (type.consumeInteger(10, lanes) || !type.consume_front("_")))
            return {0, 0};
        if (type.starts_with("Dh")) return {2, lanes};
        for (const auto& [letters, size] : {std::pair{"ach", 1}, {"st", 2}, {"ijf", 4}, {"lmd", 8}}) {
            if (type.find_first_of(letters) == 0) return {size, lanes};
        }
        return {0, 0};
    }

    std::string name;
    llvm::StringRef parameters;
};

}  // namespace chorus::analyzer
