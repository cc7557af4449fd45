// Programs include the primitives under both names.
#pragma once

#include <hcomm/hcomm_primitives.h>
