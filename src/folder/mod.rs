//! Files to desired objects.
