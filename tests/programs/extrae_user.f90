program user
  call extrae_user_function(1)
  call extrae_event(1000, 5000000000_8)
  call extrae_nevent(2, (/1, 2/), (/10_8, 20_8/))
  call extrae_fini()
end program
