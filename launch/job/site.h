/* The site that is a job of ranks. When the job is lost, the next start makes another, unless the
 * ranks were the user's launcher's. */
#ifndef PLAIT_LAUNCH_JOB_SITE_H
#define PLAIT_LAUNCH_JOB_SITE_H

#include "launch/job/job.h"
#include "launch/site.h"

/* What the request points to must outlive the site. */
plait_site *plait_job_site_create(const plait_job_request *request);

#endif
