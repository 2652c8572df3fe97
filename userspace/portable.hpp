// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The C that the tool shares with the module.
#pragma once

extern "C" {
#include "../kmod/portable/options.h"
#include "../kmod/portable/quirks.h"
#include "../kmod/portable/result.h"
#include "../kmod/portable/status.h"
}
