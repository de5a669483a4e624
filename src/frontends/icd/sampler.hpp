/// cl_sampler. It holds only the sampler's settings, which each launch passes on to the physical devices.
#pragma once

#include "core/image.hpp"
#include "frontends/icd/context.hpp"

namespace chorus::icd {

class Sampler : public Object<Sampler, cl_sampler, CL_INVALID_SAMPLER> {
public:
    Sampler(std::shared_ptr<Context> owner, SamplerState chosen, std::vector<cl_sampler_properties> given);

    const std::shared_ptr<Context> context;
    const SamplerState state;
    const std::vector<cl_sampler_properties> properties;
};

}  // namespace chorus::icd
