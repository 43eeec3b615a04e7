//! Tower layers that send a request again only when that is safe and useful.
