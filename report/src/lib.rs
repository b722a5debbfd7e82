//! The profile, its file formats and its views.
