mod faults;
mod files;
mod fixture;
mod journal;
mod lock;
mod recovery;
mod repos;
