#pragma once

#include "makers_driver.hpp"
#include "support/drivers.hpp"

namespace chorus::test {

/// Chorus sees the makers' driver alone.
class WithMakers : public testing::Test {
    const ScopedVariable vendors_{"OCL_ICD_VENDORS", CHORUS_MAKERS_DRIVER};
    const ScopedVariable libraries_{"OCL_ICD_FILENAMES", ""};
};

}  // namespace chorus::test
