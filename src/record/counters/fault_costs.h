/* What a page fault takes on this machine, and what a sample of it adds. */
#pragma once

struct nsp_fault_costs {
    double plain_ns;  /* For the first write to an anonymous page. Never 0. */
    double sample_ns; /* 0 if it cannot be measured. */
};

/* Takes 150 faults on the calling thread. */
struct nsp_fault_costs nsp_fault_costs_measure(void);
