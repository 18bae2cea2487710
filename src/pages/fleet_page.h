/* fleet_page.h - the front page, and the page of one program.
 *
 * The front page says first what needs attention, and then lists every program with its next step.
 */
#pragma once

#include "fleet/fleet.h"
#include "pages/page.h"

void fleet_page_write(struct page *page, const struct fleet *fleet);

void fleet_page_write_program(struct page *page, const struct fleet *fleet,
			      const struct program *program);
