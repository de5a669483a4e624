/// Works out where one recurring call runs, given its loop's present choice. It prices the cuts that the
/// Aligner offers, and turns the best into a placement. The Balancer decides when that is to be done again.
#pragma once

#include "sched/balancer.hpp"

namespace chorus {

struct SiteContext {
    const Policy& policy;
    const Planner& planner;
    const Balancer::Launch& launch;
    const std::shared_ptr<Loop>& loop;
    std::vector<Seconds> backlog;  ///< By device: other loops' work, which the launch would wait for.
};

/// With an aligner, the site's alignment is chosen anew first. Without one, it must have an alignment.
std::shared_ptr<const Placement> decide_site(KernelProfile::Site& site, SiteContext context,
                                             Aligner* aligner);

}  // namespace chorus
