#include "frontends/icd/sampler.hpp"

#include "frontends/icd/offered.hpp"
#include "frontends/icd/platform.hpp"

namespace chorus::icd {
namespace {

cl_sampler create_sampler(cl_context context, cl_bool normalized, cl_addressing_mode addressing,
                          cl_filter_mode filter) {
    return std::make_shared<Sampler>(Context::shared(context), SamplerState{normalized, addressing, filter},
                                     std::vector<cl_sampler_properties>())
        ->add_ref();
}

cl_sampler create_sampler_with_properties(cl_context context, const cl_sampler_properties* given) {
    auto owner = Context::shared(context);
    std::vector<cl_sampler_properties> properties = property_list(given, CL_INVALID_VALUE);
    SamplerState state{CL_TRUE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST};
    for (std::size_t key = 0; key + 1 < properties.size(); key += 2) {
        const auto value = static_cast<cl_uint>(properties[key + 1]);
        switch (properties[key]) {
            case CL_SAMPLER_NORMALIZED_COORDS:
                state.normalized = value;
                break;
            case CL_SAMPLER_ADDRESSING_MODE:
                state.addressing = value;
                break;
            case CL_SAMPLER_FILTER_MODE:
                state.filter = value;
                break;
            default:
                refuse(CL_INVALID_VALUE);
        }
    }
    return std::make_shared<Sampler>(std::move(owner), state, std::move(properties))->add_ref();
}

Info sampler_info(cl_sampler handle, cl_sampler_info what) {
    const Sampler& sampler = Sampler::from(handle);
    switch (what) {
        case CL_SAMPLER_REFERENCE_COUNT:
            return sampler.references();
        case CL_SAMPLER_CONTEXT:
            return sampler.context->handle();
        case CL_SAMPLER_NORMALIZED_COORDS:
            return sampler.state.normalized;
        case CL_SAMPLER_ADDRESSING_MODE:
            return sampler.state.addressing;
        case CL_SAMPLER_FILTER_MODE:
            return sampler.state.filter;
        case CL_SAMPLER_PROPERTIES:
            return sampler.properties;
        default:
            refuse(CL_INVALID_VALUE);
    }
}

}  // namespace

Sampler::Sampler(std::shared_ptr<Context> owner, SamplerState chosen,
                 std::vector<cl_sampler_properties> given)
    : context(std::move(owner)), state(chosen), properties(std::move(given)) {
    require(capabilities().has_images != 0, CL_INVALID_OPERATION);
    const bool repeats =
        state.addressing == CL_ADDRESS_REPEAT || state.addressing == CL_ADDRESS_MIRRORED_REPEAT;
    require(state.normalized == CL_TRUE || (state.normalized == CL_FALSE && !repeats), CL_INVALID_VALUE);
    require(state.addressing >= CL_ADDRESS_NONE && state.addressing <= CL_ADDRESS_MIRRORED_REPEAT,
            CL_INVALID_VALUE);
    require(state.filter == CL_FILTER_NEAREST || state.filter == CL_FILTER_LINEAR, CL_INVALID_VALUE);
}

void add_sampler_functions(cl_icd_dispatch& table) {
    table.clCreateSampler = entry<create_sampler>;
    table.clCreateSamplerWithProperties = entry<create_sampler_with_properties>;
    table.clRetainSampler = entry<Sampler::retain>;
    table.clReleaseSampler = entry<Sampler::release>;
    table.clGetSamplerInfo = entry<sampler_info>;
}

}  // namespace chorus::icd
