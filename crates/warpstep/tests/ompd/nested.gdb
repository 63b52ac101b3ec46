break meet
run on the host
info omp threads
info omp parallel
info omp tasks
info omp maps
omp
omp thread 0
info omp parallel
omp thread 2
omp team 1
omp lane 1
info omp
complete info omp t
complete omp te
