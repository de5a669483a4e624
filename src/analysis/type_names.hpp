#pragma once

#include "analysis/summary.hpp"

#include <string>

namespace chorus {

/// What a type's name alone says, such as "float4*". A struct's or a typedef's says nothing.
Parameter parameter_of_type(const std::string& type_name);

/// OpenCL C's name for a scalar, such as "uint". Empty if it has none.
std::string scalar_name(Parameter::Scalar scalar, Bytes size);

}  // namespace chorus
