/// Converts between OpenCL C's names for built-in types and Parameter's description of them.
#pragma once

#include "analysis/summary.hpp"

#include <string>

namespace chorus {

/// What a name such as "float4*" says of its type. The name of a struct or typedef says nothing.
Parameter parameter_of_type(const std::string& type_name);

/// OpenCL C's name for a scalar, such as "uint". Empty if it has none.
std::string scalar_name(Parameter::Scalar scalar, Bytes size);

}  // namespace chorus
